import express from 'express';
import helmet from 'helmet';

express()
  .use(helmet(), express.static('public'), express.json())
  .post('/api/double', (request, response) => response.json(request.body.number * 2))
  .listen(process.env.PORT);
